"""The JavaScript client. It is a package so that `phrasebar keyboard` can find and serve it."""
