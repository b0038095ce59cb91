"""The form of the token page."""

from django import forms


class ProgramForm(forms.Form):
    """The name of a program that gets a token."""

    name = forms.CharField(max_length=150, label="The program's name")
