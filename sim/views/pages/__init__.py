"""What each study's result says, as blocks: one module for each, named after the study."""
