"""Image registration: in-plane flow, affine and deformable."""
