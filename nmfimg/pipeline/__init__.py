"""From files to factors: `scene` or `stack` reads, `prepare` makes matrices, `fit` factors them."""
