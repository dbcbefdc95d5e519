import flax.linen as nn


class Projection(nn.Module):
    horizon: int

    @nn.compact
    def __call__(self, values):
        return nn.Dense(self.horizon)(values.swapaxes(1, 2)).swapaxes(1, 2)
