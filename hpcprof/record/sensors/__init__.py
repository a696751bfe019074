"""Each GPU's clock, power and temperature, once a second."""
