import json

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import charts

MARKUP = "<a href='x'>&lt;</a>"
POINTS = pd.DataFrame({"x": [0], "y": [0], "group": MARKUP, "text": MARKUP, "kind": "person"}, index=[MARKUP])


@pytest.mark.parametrize(
    "chart",
    [
        charts.plot_intervals("", [MARKUP], ["person"], [[0.1, np.nan, np.inf]], MARKUP),
        charts.plot_bars("", [MARKUP], [np.nan], MARKUP),
        charts.plot_heatmap("", pd.DataFrame({MARKUP: [np.nan]}, index=[MARKUP]), MARKUP),
        charts.plot_confusion("", np.ones((1, 1), int), [MARKUP], (MARKUP, MARKUP)),
        charts.plot_lines("", [charts.Line(MARKUP, [1], [np.nan])], MARKUP, MARKUP, MARKUP, [MARKUP]),
        charts.plot_scatter("", POINTS),
        charts.plot_network("", POINTS, []),
    ],
)
def test_markup_is_escaped_and_nan_is_null(chart):
    serialized = json.dumps(chart["figure"], allow_nan=False)
    assert "<a" not in serialized
    assert "&lt;a href='x'&gt;&amp;lt;" in serialized


def test_long_line_is_downsampled_with_both_endpoints():
    x = charts.plot_lines("", [charts.Line("", np.arange(10**5), np.zeros(10**5))], "", "")["figure"]["data"][0]["x"]
    assert (len(x), x[0], x[-1]) == (800, 0, 99_999)
