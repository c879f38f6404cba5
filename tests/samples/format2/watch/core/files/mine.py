import lib
print('latency:', lib.cost(), 'ms')
