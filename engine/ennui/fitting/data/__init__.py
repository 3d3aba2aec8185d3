"""Reading people's data into the records that a likelihood takes. Begin with `reading`."""
