extends: adult-video

user_table:
  path: german.data
  columns: [status, months, history, purpose, amount, savings, employed, rate, personal, debtors,
            residence, property, age]
users:
  age: {above: 25}
  sex:
    column: personal
    groups: {female: [A92, A95], male: [A91, A93, A94]}
  amount: {above: median}
sensitive: age
ahead: [sex]

reward:
  mean: (age + amount + ratings + views) / 5
sample: 700
online: 300
