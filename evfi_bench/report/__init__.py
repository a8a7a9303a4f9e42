"""Tables, plots and the results page, made from records."""
