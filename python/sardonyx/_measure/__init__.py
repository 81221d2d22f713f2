"""Times runtimes against each other, for `sardonyx bench` and the project's benchmark."""
