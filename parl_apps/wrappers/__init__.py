"""The built-in games behind other libraries' interfaces."""
