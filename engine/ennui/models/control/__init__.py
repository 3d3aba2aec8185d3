"""The `control` model: fatigue as forgetting under gain control (Li et al., 2024)."""
