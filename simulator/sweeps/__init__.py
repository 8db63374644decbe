"""Many runs, on one computer or a cluster."""
