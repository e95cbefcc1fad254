"""The charts of the shipped studies, a module for each. One that comes with a caption is made for `live`."""
