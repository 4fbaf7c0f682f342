"""The minimum covariance determinant (MCD), which robust covariances and distances start from."""
