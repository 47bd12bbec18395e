"""The stock updates by hand, for the CPU. Each is used only once it is shown to equal its Model and loss."""
