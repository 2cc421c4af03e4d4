// Warp's compiler has no C library. Its own headers have the rest of what XLA's header needs.
#pragma once
#define offsetof(type, member) __builtin_offsetof(type, member)
