"""Step 3: from each field's text to typed values, in the scratch database."""
