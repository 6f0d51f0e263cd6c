-- Checks every condition, then makes every write. Redis cannot roll back, so
-- nothing may fail after the first write.
--
-- KEYS: the commit's marker, the log, its head, the set of indexes, then the
-- keys of each step. ARGV: a verb and two operands for each step, checks first.
local marker, log, head, indexes = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

-- The client sends a commit again when the reply is lost. The repeat writes
-- too, so that a WAIT behind it covers the first attempt.
if redis.call('PEXPIRE', marker, 60000) == 1 then
  return 1
end

local k = 4
local function key()
  k = k + 1
  return KEYS[k]
end

for i = 1, #ARGV, 3 do
  local verb, a, b = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  if verb == 'check' then
    if redis.call('GETRANGE', key(), 0, b) ~= a then
      return 0
    end
  elseif verb == 'set' and b == '0' then
    redis.call('SET', key(), a)
  elseif verb == 'set' then
    redis.call('SET', key(), a, 'PXAT', b)
  elseif verb == 'delete' then
    redis.call('DEL', key())
  elseif verb == 'add' then
    local index, expiry = key(), key()
    redis.call('ZADD', index, 0, a)
    if b == '0' then
      redis.call('ZREM', expiry, a)
    else
      redis.call('ZADD', expiry, b, a)
      redis.call('SADD', indexes, index)
    end
  elseif verb == 'remove' then
    redis.call('ZREM', key(), a)
    redis.call('ZREM', key(), a)
  else
    redis.call('XADD', log, string.format('%d-0', redis.call('INCR', head)), 'v', a)
  end
end
redis.call('SET', marker, '', 'PX', 60000)
return 1
