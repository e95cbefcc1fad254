"""Charts that answer for one case, whose numbers come from controls. Each comes with a caption, for `live`."""
