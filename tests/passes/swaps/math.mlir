// PASS: convert-math-to-libm
// GONE: math\.
// MADE: call @tanhf
// MADE: call @cbrt\(
func.func @main() {
  %x = arith.constant dense<[0.25, -0.5, 0.75]> : vector<3xf32>
  %d = arith.constant 27.0 : f64
  %h = arith.constant 0.5 : f16
  %a = math.tanh %x : vector<3xf32>
  %b = math.atan2 %x, %a : vector<3xf32>
  %c = math.cbrt %d : f64
  %e = math.erf %h : f16
  %f = math.absf %x : vector<3xf32>
  %g = math.powf %f, %x : vector<3xf32>
  %w = arith.extf %e : f16 to f32
  vector.print %b : vector<3xf32>
  vector.print %c : f64
  vector.print %w : f32
  vector.print %g : vector<3xf32>
  return
}
// -----
// PASS: convert-math-to-funcs=convert-ctlz
// GONE: = math\.
// MADE: call @__mlir_math_ipowi_i32
// PASS: convert-math-to-funcs=min-width-of-fpowi-exponent=64
// GONE: math\.ipowi
// MADE: math\.fpowi .* f32, i32
// MADE: math\.ctlz
func.func @powers(%base: vector<4xi32>, %exponent: vector<4xi32>, %x: f32, %n: i32) {
  %a = math.ipowi %base, %exponent : vector<4xi32>
  %b = math.fpowi %x, %n : f32, i32
  %c = math.ctlz %base : vector<4xi32>
  vector.print %a : vector<4xi32>
  vector.print %b : f32
  vector.print %c : vector<4xi32>
  return
}
func.func @main() {
  %base = arith.constant dense<[3, -1, 2, 0]> : vector<4xi32>
  %exponent = arith.constant dense<[4, -3, -1, 0]> : vector<4xi32>
  %x = arith.constant 0.5 : f32
  %n = arith.constant -3 : i32
  call @powers(%base, %exponent, %x, %n) : (vector<4xi32>, vector<4xi32>, f32, i32) -> ()
  return
}
// -----
// PASS: convert-complex-to-libm
// GONE: complex\.(sqrt|pow|abs|angle|conj|tanh)
// MADE: call @csqrt
func.func @show(%z: complex<f64>) {
  %re = complex.re %z : complex<f64>
  %im = complex.im %z : complex<f64>
  vector.print %re : f64
  vector.print %im : f64
  return
}
func.func @main() {
  %z = complex.constant [-3.0, 4.0] : complex<f64>
  %a = complex.sqrt %z : complex<f64>
  %b = complex.pow %z, %a : complex<f64>
  %c = complex.conj %b : complex<f64>
  %d = complex.tanh %a : complex<f64>
  %size = complex.abs %z : complex<f64>
  %angle = complex.angle %z : complex<f64>
  call @show(%c) : (complex<f64>) -> ()
  call @show(%d) : (complex<f64>) -> ()
  vector.print %size : f64
  vector.print %angle : f64
  return
}
// -----
// PASS: math-expand-ops
// GONE: math\.(sinh|cosh|tan|asinh|acosh|atanh|ceil|exp2|powf|round|rsqrt|fma|ctlz|ctpop|copysign)
// PASS: math-expand-ops=ops=sinh,ceil
// GONE: math\.(sinh|ceil)
// MADE: math\.cosh
!v = vector<3xf32>
func.func @all(%x: !v, %large: !v, %n: i32) {
  %0 = math.sinh %x : !v
  %1 = math.cosh %x : !v
  %2 = math.tanh %x : !v
  %3 = math.tan %x : !v
  %4 = math.asinh %x : !v
  %5 = math.acosh %large : !v
  %6 = math.atanh %x : !v
  %7 = math.ceil %x : !v
  %8 = math.exp2 %x : !v
  %9 = math.powf %large, %x : !v
  %10 = math.round %large : !v
  %11 = math.roundeven %large : !v
  %12 = math.rsqrt %large : !v
  %13 = math.fma %x, %large, %x : !v
  %15 = math.ctlz %n : i32
  vector.print %0 : !v
  vector.print %1 : !v
  vector.print %2 : !v
  vector.print %3 : !v
  vector.print %4 : !v
  vector.print %5 : !v
  vector.print %6 : !v
  vector.print %7 : !v
  vector.print %8 : !v
  vector.print %9 : !v
  vector.print %10 : !v
  vector.print %11 : !v
  vector.print %12 : !v
  vector.print %13 : !v
  vector.print %15 : i32
  return
}
func.func @main() {
  %x = arith.constant dense<[0.25, -0.5, 0.75]> : !v
  %large = arith.constant dense<[1.5, 2.5, 7.25]> : !v
  %n = arith.constant 77 : i32
  call @all(%x, %large, %n) : (!v, !v, i32) -> ()
  return
}
// -----
// PASS: math-uplift-to-fma
// MADE: math\.fma %arg0, %arg1, %arg1
// MADE: arith\.addf
// GONE: math\.fma %arg0, %arg0
func.func @sums(%x: f32, %y: f32) {
  %a = arith.mulf %x, %y fastmath<contract> : f32
  %fused = arith.addf %y, %a fastmath<fast> : f32
  %b = arith.mulf %x, %x : f32
  %apart = arith.addf %b, %y fastmath<contract> : f32
  vector.print %fused : f32
  vector.print %apart : f32
  return
}
func.func @main() {
  %x = arith.constant 1.5 : f32
  %y = arith.constant -3.0 : f32
  call @sums(%x, %y) : (f32, f32) -> ()
  return
}
