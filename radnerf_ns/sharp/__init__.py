"""The output `sharp`: the nearest training photographs, blended at the field's depth."""
