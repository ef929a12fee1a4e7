title: Bank customers and trending videos

user_table: {path: bank.zip, member: bank-full.csv}
users:
  age: {cuts: [30, 60]}
  marital: {}
  job:
    groups: {office: [admin., management], none: [student, retired, unemployed]}
    other: trade
  wealth: {column: balance, quantiles: 3}
sensitive: age

item_table: {path: youtube-trending.csv, id: video_id}
arms:
  views: {above: median}
  likes: {quantiles: 3}
  topic:
    column: category_id
    groups: {music: [10], news: [25]}
    other: rest

reward:
  mean: 0.2 + 0.1 * likes + 0.1 * wealth * views + 0.15 * age * (topic == "news")
  noise: 0.1

graph: {require: [age -> R]}
policies: [d-ucb, d-ts, f-ts]
thresholds: [0.1, 0.3]
