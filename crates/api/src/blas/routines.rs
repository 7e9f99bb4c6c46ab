//! Each routine of cuBLAS, as one of a few kinds of arithmetic on its operands.

use super::{BlasCall, Strided, is_right, is_transposed, read_if, size, symmetric};
use crate::calls::Address;
use crate::channel::Result;
use warpbook_model::routine::{Axis, Math, Operand, Reduction, Routine};
use warpbook_model::{DeviceAddress, Scalar};

/// Level 1 takes a negative length for 0.
fn length(n: i32) -> u64 {
    n.max(0) as u64
}

fn sizes(m: i32, n: i32) -> Result<[u64; 2]> {
    Ok([size("m", m)?, size("n", n)?])
}

/// The operands of a product that has `a` on the right or on the left of `b`.
fn on_side(is_right: bool, a: Operand, b: Operand, c: Operand) -> [Operand; 3] {
    if is_right { [b, a, c] } else { [a, b, c] }
}

/// `len` integers for each item of a batch.
fn integers(name: &str, start: Address, len: u64, count: u64) -> Operand {
    Operand::dense(name, DeviceAddress(start), Scalar::I32, [1, len, 1]).repeated(count, len as i64)
}

impl BlasCall<'_> {
    fn result(&mut self, at: Address, scalar: Scalar) -> Result<Operand> {
        Ok(Operand::dense("result", self.pointees.result(at, scalar)?, scalar, [1; 3]).output())
    }

    pub fn reduce(&mut self, reduction: Reduction, n: i32, x: Strided, result: Address) -> Result<Routine> {
        let is_index = matches!(reduction, Reduction::Largest | Reduction::Smallest);
        let x = self.vector("x", x, if x.1 > 0 { length(n) } else { 0 });
        let result = self.result(result, if is_index { Scalar::I32 } else { self.scalar })?;
        Ok(self.routine(Math::Reduce(reduction), [x, result]))
    }

    fn pair(&self, n: i32, x: Strided, y: Strided) -> [Operand; 2] {
        [self.vector("x", x, length(n)), self.vector("y", y, length(n))]
    }

    pub fn dot(&mut self, n: i32, x: Strided, y: Strided, result: Address) -> Result<Routine> {
        let ([x, y], result) = (self.pair(n, x, y), self.result(result, self.scalar)?);
        Ok(self.product([1.0, 0.0], [x.transposed(), y, result]))
    }

    pub fn axpy(&mut self, n: i32, alpha: Address, x: Strided, y: Strided) -> Result<Routine> {
        let ([x, y], alpha) = (self.pair(n, x, y), self.scalar("alpha", alpha)?);
        Ok(self.sum([alpha, 1.0], [x, y.clone(), y]))
    }

    pub fn scal(&mut self, n: i32, alpha: Address, x: Strided) -> Result<Routine> {
        let (x, alpha) =
            (self.vector("x", x, if x.1 > 0 { length(n) } else { 0 }), self.scalar("alpha", alpha)?);
        Ok(self.sum([alpha, 0.0], [x.clone(), x.clone(), x]))
    }

    pub fn copy(&self, n: i32, x: Strided, y: Strided) -> Routine {
        let [x, y] = self.pair(n, x, y);
        self.sum([1.0, 0.0], [x, y.clone(), y])
    }

    pub fn swap(&self, n: i32, x: Strided, y: Strided) -> Routine {
        self.routine(Math::Swap, self.pair(n, x, y).map(Operand::updated))
    }

    pub fn rot(&mut self, n: i32, x: Strided, y: Strided, [cosine, sine]: [Address; 2]) -> Result<Routine> {
        let (cosine, sine) = (self.scalar("c", cosine)?, self.scalar("s", sine)?);
        Ok(self.routine(
            Math::Rotate([[cosine, sine], [-sine, cosine]]),
            self.pair(n, x, y).map(Operand::updated),
        ))
    }

    fn times_vector(&mut self, scalars: [Address; 2], a: Operand, x: Strided, y: Strided) -> Result<Routine> {
        // With an empty matrix, y is not even scaled.
        let [_, rows, columns] = a.axes.map(|axis| if a.elements() == 0 { 0 } else { axis.len });
        // cuBLAS documents an `incx` of 0 as invalid here, and accepts it.
        let (x, y) = (self.vector("x", x, columns), self.stepping_vector("y", y, rows)?);
        let scalars = self.scalars(scalars)?;
        Ok(self.product(scalars, [a, x, y]))
    }

    pub fn gemv(
        &mut self,
        trans: u32,
        [m, n]: [i32; 2],
        scalars: [Address; 2],
        a: Strided,
        x: Strided,
        y: Strided,
    ) -> Result<Routine> {
        let (is_transposed, stored) =
            (is_transposed("trans", trans)?, self.matrix("A", a, sizes(m, n)?, false)?);
        self.times_vector(scalars, if is_transposed { stored.transposed() } else { stored }, x, y)
    }

    pub fn symv(
        &mut self,
        uplo: u32,
        n: i32,
        scalars: [Address; 2],
        a: Strided,
        x: Strided,
        y: Strided,
    ) -> Result<Routine> {
        let a = self.half("A", a, size("n", n)?, symmetric(uplo)?)?;
        self.times_vector(scalars, a, x, y)
    }

    pub fn ger(
        &mut self,
        [m, n]: [i32; 2],
        alpha: Address,
        x: Strided,
        y: Strided,
        a: Strided,
    ) -> Result<Routine> {
        let [m, n] = sizes(m, n)?;
        let (x, y) = (self.stepping_vector("x", x, m)?, self.stepping_vector("y", y, n)?);
        let (a, alpha) = (self.matrix("A", a, [m, n], false)?, self.scalar("alpha", alpha)?);
        Ok(self.product([alpha, 1.0], [x, y.transposed(), a]))
    }

    pub fn syr(&mut self, uplo: u32, n: i32, alpha: Address, x: Strided, a: Strided) -> Result<Routine> {
        let (half, n) = (symmetric(uplo)?, size("n", n)?);
        let (x, a, alpha) =
            (self.stepping_vector("x", x, n)?, self.half("A", a, n, half)?, self.scalar("alpha", alpha)?);
        Ok(self.product([alpha, 1.0], [x.clone(), x.transposed(), a]))
    }

    pub fn trmv(&mut self, form: [u32; 3], n: i32, a: Strided, x: Strided) -> Result<Routine> {
        let n = size("n", n)?;
        let (a, x) = (self.triangular(form, a, n)?, self.stepping_vector("x", x, n)?);
        Ok(self.product([1.0, 0.0], [a, x.clone(), x]))
    }

    pub fn trsv(&mut self, form: [u32; 3], n: i32, a: Strided, x: Strided) -> Result<Routine> {
        let n = size("n", n)?;
        let (a, x) = (self.triangular(form, a, n)?, self.stepping_vector("x", x, n)?);
        Ok(self.routine(Math::Solve { alpha: 1.0 }, [a, x.updated()]))
    }

    pub fn gemm(
        &mut self,
        [transa, transb]: [u32; 2],
        [m, n, k]: [i32; 3],
        scalars: [Address; 2],
        [a, b, c]: [Strided; 3],
    ) -> Result<Routine> {
        let (transa, transb) = (is_transposed("transa", transa)?, is_transposed("transb", transb)?);
        let ([m, n], k) = (sizes(m, n)?, size("k", k)?);
        let operands = [
            self.matrix("A", a, [m, k], transa)?,
            self.matrix("B", b, [k, n], transb)?,
            self.matrix("C", c, [m, n], false)?,
        ];
        let scalars = self.scalars(scalars)?;
        Ok(self.product(scalars, operands))
    }

    pub fn geam(
        &mut self,
        [transa, transb]: [u32; 2],
        [m, n]: [i32; 2],
        scalars: [Address; 2],
        [a, b, c]: [Strided; 3],
    ) -> Result<Routine> {
        let (transa, transb) = (is_transposed("transa", transa)?, is_transposed("transb", transb)?);
        let shape = sizes(m, n)?;
        // A matrix can be its own result only if each element stays in its place.
        for (name, input, is_transposed) in [("A", a, transa), ("B", b, transb)] {
            if input.0 == c.0 && (is_transposed || input.1 != c.1) {
                let rule = warpbook_model::host_bug::ArgumentRule::NotTheResult;
                return Err(super::refusal(super::INVALID_VALUE, name, 0, rule));
            }
        }
        let operands = [
            self.matrix("A", a, shape, transa)?,
            self.matrix("B", b, shape, transb)?,
            self.matrix("C", c, shape, false)?,
        ];
        let scalars = self.scalars(scalars)?;
        Ok(self.sum(scalars, operands))
    }

    pub fn dgmm(
        &mut self,
        side: u32,
        [m, n]: [i32; 2],
        a: Strided,
        x: Strided,
        c: Strided,
    ) -> Result<Routine> {
        let (is_right, [m, n]) = (is_right(side)?, sizes(m, n)?);
        let (a, c) = (self.matrix("A", a, [m, n], false)?, self.matrix("C", c, [m, n], false)?);
        // The vector is repeated for each column, or for each row.
        let mut x = self.vector("x", x, if is_right { n } else { m });
        x.axes[2] = Axis { len: if is_right { m } else { n }, step: 0 };
        Ok(self.routine(Math::ElementProduct, [a, if is_right { x.transposed() } else { x }, c.output()]))
    }

    pub fn symm(
        &mut self,
        [side, uplo]: [u32; 2],
        [m, n]: [i32; 2],
        scalars: [Address; 2],
        [a, b, c]: [Strided; 3],
    ) -> Result<Routine> {
        let (is_right, half, shape) = (is_right(side)?, symmetric(uplo)?, sizes(m, n)?);
        let a = self.half("A", a, shape[usize::from(is_right)], half)?;
        let (b, c, scalars) =
            (self.matrix("B", b, shape, false)?, self.matrix("C", c, shape, false)?, self.scalars(scalars)?);
        Ok(self.product(scalars, on_side(is_right, a, b, c)))
    }

    pub fn syrk(
        &mut self,
        [uplo, trans]: [u32; 2],
        [n, k]: [i32; 2],
        scalars: [Address; 2],
        a: Strided,
        c: Strided,
    ) -> Result<Routine> {
        let (half, is_transposed, n) = (symmetric(uplo)?, is_transposed("trans", trans)?, size("n", n)?);
        let (a, c) = (self.matrix("A", a, [n, size("k", k)?], is_transposed)?, self.half("C", c, n, half)?);
        let scalars = self.scalars(scalars)?;
        Ok(self.product(scalars, [a.clone(), a.transposed(), c]))
    }

    pub fn trmm(
        &mut self,
        side: u32,
        form: [u32; 3],
        [m, n]: [i32; 2],
        alpha: Address,
        [a, b, c]: [Strided; 3],
    ) -> Result<Routine> {
        let (is_right, shape) = (is_right(side)?, sizes(m, n)?);
        let a = self.triangular(form, a, shape[usize::from(is_right)])?;
        let (b, c) = (self.matrix("B", b, shape, false)?, self.matrix("C", c, shape, false)?);
        let alpha = self.scalar("alpha", alpha)?;
        Ok(self.product([alpha, 0.0], on_side(is_right, a, b, c)))
    }

    pub fn trsm(
        &mut self,
        side: u32,
        form: [u32; 3],
        [m, n]: [i32; 2],
        alpha: Address,
        a: Strided,
        b: Strided,
    ) -> Result<Routine> {
        let (is_right, shape) = (is_right(side)?, sizes(m, n)?);
        let (a, b) =
            (self.triangular(form, a, shape[usize::from(is_right)])?, self.matrix("B", b, shape, false)?);
        let alpha = self.scalar("alpha", alpha)?;
        // X A = B is the transpose of Aᵀ Xᵀ = Bᵀ.
        let operands = [a, b.updated()].map(|it| read_if(if is_right { it.transposed() } else { it }, alpha));
        Ok(self.routine(Math::Solve { alpha }, operands))
    }

    pub fn getrf(
        &mut self,
        n: i32,
        a: Strided,
        pivots: Address,
        info: Address,
        count: i32,
    ) -> Result<Routine> {
        let (n, count) = (size("n", n)?, size("batchSize", count)?);
        let a = self.matrix("A", a, [n, n], false)?.updated();
        let [pivots, info] = [("P", pivots, n), ("info", info, 1)].map(|(name, start, len)| Operand {
            is_written: start != 0,
            ..integers(name, start, len, count).output()
        });
        let a = self.each_of(a, count)?;
        Ok(self.routine(Math::Factor, [a, pivots, info]))
    }

    pub fn getri(
        &mut self,
        n: i32,
        [a, c]: [Strided; 2],
        pivots: Address,
        info: Address,
        count: i32,
    ) -> Result<Routine> {
        let (n, count) = (size("n", n)?, size("batchSize", count)?);
        let (a, c) = (self.matrix("A", a, [n, n], false)?, self.matrix("C", c, [n, n], false)?.output());
        let pivots = Operand { is_read: pivots != 0, ..integers("P", pivots, n, count) };
        let (a, c) = (self.each_of(a, count)?, self.each_of(c, count)?);
        Ok(self.routine(Math::Invert, [a, pivots, c, integers("info", info, 1, count).output()]))
    }
}
