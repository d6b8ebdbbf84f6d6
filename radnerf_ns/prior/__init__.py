"""What is known of a scene's geometry before the field is trained, from its training views alone."""
