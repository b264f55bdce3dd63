"""What the dynamic loaders do differently on x86-64."""
