"""The advisers of a process, which all of its models share."""
