"""Code that tests in several areas share."""
