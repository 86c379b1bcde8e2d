# Prints at most $3 bytes of the blob $2 in the OCI layout or archive $1, and nothing if it is missing.
if [ -d "$1" ]; then
    cat "$1/blobs/sha256/$2"
else
    tar -xOf "$1" --force-local --no-anchored --occurrence "blobs/sha256/$2"
fi | head -c "$3"
