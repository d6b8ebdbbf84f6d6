"""Labels that a capture holds without listing them, whatever its layout. `unlisted` puts the parts together."""
