;; Carries many values to or from a circuit in one call. The circuit takes and gives a value as eight words
;; with a call for each, and a call from Python costs a thousand times as much as one from here.
(module
  (import "circuit" "readSharedRWMemory" (func $read (param i32) (result i32)))
  (import "circuit" "writeSharedRWMemory" (func $write (param i32 i32)))
  (import "circuit" "setInputSignal" (func $set (param i32 i32 i32)))
  (import "circuit" "getWitness" (func $get (param i32)))
  (memory (export "memory") 4 4)

  ;; Gives the circuit the input values that lie in memory below $end. Each has 48 bytes: the two halves of its
  ;; signal's hash, its index in that signal, a spare word, and its own eight words.
  (func (export "put") (param $end i32)
    (local $at i32)
    (loop $values
      (call $write (i32.const 0) (i32.load offset=16 (local.get $at)))
      (call $write (i32.const 1) (i32.load offset=20 (local.get $at)))
      (call $write (i32.const 2) (i32.load offset=24 (local.get $at)))
      (call $write (i32.const 3) (i32.load offset=28 (local.get $at)))
      (call $write (i32.const 4) (i32.load offset=32 (local.get $at)))
      (call $write (i32.const 5) (i32.load offset=36 (local.get $at)))
      (call $write (i32.const 6) (i32.load offset=40 (local.get $at)))
      (call $write (i32.const 7) (i32.load offset=44 (local.get $at)))
      (call $set (i32.load (local.get $at)) (i32.load offset=4 (local.get $at)) (i32.load offset=8 (local.get $at)))
      (br_if $values (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 48))) (local.get $end)))))

  ;; Fills memory with the witness from $signal to $end.
  (func (export "take") (param $signal i32) (param $end i32)
    (local $at i32)
    (loop $values
      (call $get (local.get $signal))
      (i32.store offset=0 (local.get $at) (call $read (i32.const 0)))
      (i32.store offset=4 (local.get $at) (call $read (i32.const 1)))
      (i32.store offset=8 (local.get $at) (call $read (i32.const 2)))
      (i32.store offset=12 (local.get $at) (call $read (i32.const 3)))
      (i32.store offset=16 (local.get $at) (call $read (i32.const 4)))
      (i32.store offset=20 (local.get $at) (call $read (i32.const 5)))
      (i32.store offset=24 (local.get $at) (call $read (i32.const 6)))
      (i32.store offset=28 (local.get $at) (call $read (i32.const 7)))
      (local.set $at (i32.add (local.get $at) (i32.const 32)))
      (br_if $values (i32.lt_u (local.tee $signal (i32.add (local.get $signal) (i32.const 1))) (local.get $end))))))
