"""Maximum likelihood, posterior sampling and the hierarchy, and the stages that they run in."""
