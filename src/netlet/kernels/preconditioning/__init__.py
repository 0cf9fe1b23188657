"""The kernels of the matrix optimizers, SOAP and Muon. One call updates one block of a weight matrix."""
