"""The audio paper: Mel front end, domain fusion, and the classifiers with their training."""
