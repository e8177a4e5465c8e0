; What LLVM calls for f16 and bf16 on a processor without instructions for them.

define float @__extendhfsf2(half %value) {
  %short = bitcast half %value to i16
  %bits = zext i16 %short to i32
  %magnitude = and i32 %bits, 32767
  %placed = shl i32 %magnitude, 13
  ; Scaling by 2^112 corrects the exponent, and normalises a subnormal number as well.
  %small = bitcast i32 %placed to float
  %scaled = fmul float %small, 0x46F0000000000000
  %finite = bitcast float %scaled to i32
  %special = or i32 %placed, 2139095040
  %is.special = icmp uge i32 %magnitude, 31744
  %unsigned = select i1 %is.special, i32 %special, i32 %finite
  %sign = xor i32 %bits, %magnitude
  %sign.placed = shl i32 %sign, 16
  %signed = or i32 %unsigned, %sign.placed
  %result = bitcast i32 %signed to float
  ret float %result
}

; A double rounded once, to nearest even, to 16 bits with `mantissa` stored bits and this `bias`.
define internal i16 @narrow(double %value, i64 %mantissa, i64 %bias) alwaysinline {
  %bits = bitcast double %value to i64
  %magnitude = and i64 %bits, 9223372036854775807
  %field = lshr i64 %magnitude, 52
  %lowest = sub i64 1024, %bias
  %highest = add i64 1024, %bias
  %raised = call i64 @llvm.umax(i64 %field, i64 %lowest)
  %exponent = call i64 @llvm.umin(i64 %raised, i64 %highest)
  ; Adding a number whose last bit is worth the result's last bit makes the hardware round.
  %dropped = sub i64 52, %mantissa
  %rounder.field = add i64 %exponent, %dropped
  %rounder.bits = shl i64 %rounder.field, 52
  %rounder = bitcast i64 %rounder.bits to double
  %size = bitcast i64 %magnitude to double
  %sum = fadd double %size, %rounder
  %sum.bits = bitcast double %sum to i64
  %significand = sub i64 %sum.bits, %rounder.bits
  %steps = sub i64 %exponent, %lowest
  %steps.placed = shl i64 %steps, %mantissa
  %finite = add i64 %steps.placed, %significand
  %one = shl i64 1, %mantissa
  %infinity = sub i64 32768, %one
  %bounded = call i64 @llvm.umin(i64 %finite, i64 %infinity)
  %quiet = lshr i64 %one, 1
  %nan = or i64 %infinity, %quiet
  %is.nan = fcmp uno double %value, 0.0
  %unsigned = select i1 %is.nan, i64 %nan, i64 %bounded
  %sign = lshr i64 %bits, 63
  %sign.placed = shl i64 %sign, 15
  %signed = or i64 %unsigned, %sign.placed
  %result = trunc i64 %signed to i16
  ret i16 %result
}

define half @__truncdfhf2(double %value) {
  %bits = call i16 @narrow(double %value, i64 10, i64 15)
  %result = bitcast i16 %bits to half
  ret half %result
}

define bfloat @__truncdfbf2(double %value) {
  %bits = call i16 @narrow(double %value, i64 7, i64 127)
  %result = bitcast i16 %bits to bfloat
  ret bfloat %result
}

define half @__truncsfhf2(float %value) {
  %wide = fpext float %value to double
  %result = call half @__truncdfhf2(double %wide)
  ret half %result
}

define bfloat @__truncsfbf2(float %value) {
  %wide = fpext float %value to double
  %result = call bfloat @__truncdfbf2(double %wide)
  ret bfloat %result
}
