"""The magics, the python tool, the display and the widgets. Only this package imports IPython."""
