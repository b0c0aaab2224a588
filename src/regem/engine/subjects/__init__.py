"""Random effects: each subject adds ⟨z, b⟩ to its rows' linear predictors, with b ~ N(0, D) in every component.

They are one more E-step for the same quadratic. Given a component, a subject's rows have the information

    V⁻¹ = W - W·Z·P·Zᵀ·W,    P = (D⁻¹ + ZᵀWZ)⁻¹

in their linear predictors, where W holds the rows' own curvatures and P is the posterior covariance of b. Only sums
over a subject's rows and q×q matrices are formed, so time and memory grow in step with the rows, in any order.
"""
