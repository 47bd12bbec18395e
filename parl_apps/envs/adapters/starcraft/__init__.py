"""The real StarCraft II, through the smac and smacv2 packages."""
