"""Simultaneous interpretation from German, which may keep its verb until last, to English."""
