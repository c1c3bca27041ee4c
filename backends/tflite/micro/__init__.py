"""Private: the TFLite targets for microcontrollers."""
