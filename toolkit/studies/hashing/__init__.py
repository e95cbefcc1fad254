"""What limits a hash table's look-ups, and how wave size breaks a multimap."""
