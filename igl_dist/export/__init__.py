"""Exports: C for microcontrollers, and ONNX."""
