"""Explanations of the jury's forecasts and of the text models' votes."""
