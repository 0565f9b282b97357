import jax
import jax.numpy as jnp
import numpy as np
import pytest

from palmjax.models import annealed_sign, balanced_sign, clipped_sign

X = jnp.array([-2.0, -0.5, -0.0, 0.0, 0.3, 1.5])


def test_forward_pass_is_a_hard_sign_with_zero_positive():
    assert annealed_sign(X, 0.0).tolist() == clipped_sign(X).tolist() == [-1, -1, 1, 1, 1, 1]


@pytest.mark.parametrize(("progress", "t"), [(0.0, 0.1), (0.5, 1.0), (1.0, 10.0)])
def test_annealed_gradient_is_that_of_k_tanh_tx(progress, t):
    expected = jax.grad(lambda x: (max(1 / t, 1) * jnp.tanh(t * x)).sum())(X)
    actual = jax.grad(lambda x: annealed_sign(x, progress).sum())(X)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_clipped_gradient_passes_inside_one():
    assert jax.grad(lambda x: clipped_sign(x).sum())(X).tolist() == [0, 1, 1, 1, 1, 0]


@pytest.mark.parametrize("progress", [0.65, None])
def test_balanced_sign_equals_the_sign_of_the_standardized_kernel(rng, progress):
    kernel, cotangent = rng.normal(0.3, 1, (2, 3, 3, 2, 4)).astype(np.float32)

    def compute_reference(kernel):
        standardized = (kernel - kernel.mean((0, 1, 2))) / kernel.std((0, 1, 2))
        return annealed_sign(standardized, progress) if progress else clipped_sign(standardized)

    expected, reference_vjp = jax.vjp(jax.jit(compute_reference), kernel)
    actual, fused_vjp = jax.vjp(jax.jit(lambda w: balanced_sign(w, progress)), kernel)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_allclose(fused_vjp(cotangent)[0], reference_vjp(cotangent)[0], atol=1e-5)
