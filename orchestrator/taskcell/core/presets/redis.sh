exec redis-server --bind 127.0.0.1 --port 6379 --save '' --appendonly no
