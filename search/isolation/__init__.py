"""Running a user's code alone, and seeing what it reads. Nothing here knows of trials."""
