"""One login for many clients, with us as its only refresher."""
