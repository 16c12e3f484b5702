executable('socket', 'socket.c', dependencies: [contender, openssl, threads])
executable('tensord', 'tensord.c', dependencies: [contender, threads])
