"""Frames and their time stamps in files of each format."""
