"""Convolution and pooling kernels. An image is one row of a buffer, channels last, without padding."""
