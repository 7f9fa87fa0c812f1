"""Find, build or download the engines' programs, and spell their flags."""
