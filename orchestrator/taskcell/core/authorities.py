"""Where a machine's own certificate authorities are named."""

# Each names a PEM file. Every tool reads a different one, so the host trusts what any of them names.
CA_FILE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
