"""The vocabulary of column names. Each role lists its phrases in lower case, most specific first."""

PHRASES = {
    # Row keys
    "event_key": "message id, event id, event uuid, insert id, hit id, activity id, interaction id, "
    "call id, ticket id, log id, submission id",
    "row_key": "record id, rec id, id, row id, unique id, uuid, guid, pk, key, record number, record, nr, "
    "no, identifier, identifiant, resource id",
    "contact_key": "contact id, lead id, person id, "
    "subscriber id, patient id, donor id, voter id, student id, employee id, guest id, profile id, crm id, "
    "vid",
    # Identifiers
    "user_id": "user id, uid, login id, auth id, app user id",
    "customer_id": "customer id, cust id, customer number, customer no, cust no, customer ref, "
    "customer key, client id, client number, buyer id, shopper id, kundennummer, kunden nr, kunden id, "
    "kd nr, klant nr, num client, no client, numero cliente, customer code, "
    "klantnummer, numero client, code client, id cliente, codigo cliente, codice cliente, kundnummer",
    "username": "username, login, screen name, benutzername",
    "order_id": "order id, order number, order no, order ref, order name, order, transaction id, txn id, "
    "purchase id, receipt id, receipt number, receipt no, invoice id, invoice number, invoice no, "
    "booking id, bestellnummer, numero commande, numero pedido, id pedido, numero ordine",
    "loyalty_id": "loyalty id, loyalty number, loyalty no, loyalty card, loyalty card number, "
    "loyalty card id, loyalty, member id, member number, member no, membership id, membership number, "
    "membership no, rewards id, rewards number, frequent flyer number, kundenkarte, mitgliedsnummer, "
    "carte fidelite",
    "email": "email, email address, emails, mail, email addr, email id, mail address, courriel, "
    "adresse email, adresse mail, email adresse, emailadres, correo, correo electronico, posta elettronica, "
    "epost, eposta, sahkoposti, почта, электронная почта, メールアドレス, メール, 邮箱, 电子邮件, 이메일",
    "phone": "phone, phone number, phones, phone no, phone num, telephone, telephone number, tel, tel no, "
    "mobile, mobile number, mobile no, cell, cellphone, cell number, contact number, contact no, msisdn, "
    "landline, whatsapp, caller number, caller id, telefon, telefonnummer, handy, handynummer, mobil, "
    "mobilnummer, telefono, telefone, movil, celular, cellulare, portable, numero telephone, telefoon, "
    "telefoonnummer, mobiel, puhelin, телефон, 電話番号, 電話, 电话, 手机, 手机号, 전화번호",
    "anonymous_id": "anonymous id, anon id, cookie id, cookie, visitor id, browser id, user pseudo id, "
    "ga client id, domain userid, fbp",
    "session_id": "session id",
    "device_id": "device id, device uuid, advertising id, idfa, idfv, gaid, aaid, maid, madid, android id, "
    "ios id, terminal id, device fingerprint",
    # The person
    "first_name": "first name, given name, forename, fname, first, given, given names, first names, "
    "forenames, fn, christian name, vorname, prenom, prenoms, voornaam, primer nombre, nombres, "
    "primeiro nome, fornamn, fornavn, etunimi, imie, jmeno, имя, 名",
    "last_name": "last name, surname, family name, lname, last, ln, sname, second name, nachname, "
    "familienname, nom famille, achternaam, apellidos, apellido, primer apellido, apellido paterno, "
    "sobrenome, apelido, cognome, efternamn, etternavn, efternavn, sukunimi, nazwisko, prijmeni, soyad, "
    "soyadi, фамилия, 姓",
    "second_surname": "segundo apellido, apellido materno, apellido 2",
    "middle_name": "middle name, middle names, middle, middle initial, midl name, mname, mi, "
    "segundo nombre, отчество",
    "full_name": "full name, customer name, contact name, person name, display name, first and surname, "
    "nom complet, nombre completo, nome completo, nombre y apellidos, фио, 氏名, 姓名, 名前",
    "name": "name, nom, nombre, nome, naam, navn, namn, customer, contact, client, person, kunde, cliente, "
    "이름",
    "previous_last_name": "maiden name, birth name, birth surname, nee, geburtsname, madchenname, "
    "nom naissance, nom jeune fille, meisjesnaam, apellido soltera, девичья фамилия, 旧姓",
    "salutation": "salutation, title, name prefix, prefix, honorific, anrede, civilite, aanhef, tratamiento",
    "suffix": "suffix, name suffix, name sufx, generation",
    "organisation": "organisation name, organization name, org name, company name, business name, "
    "site name, legal name, entity name, firm name, restaurant name, store name, shop name, vendor name, "
    "supplier name, merchant name, school name, facility name, hospital name, hotel name, venue name, "
    "trading name, dba, account name, organisation, organization, org, company, business, firm, restaurant, "
    "institution, affiliation, firma, firmenname, unternehmen, raison sociale, societe, entreprise, "
    "empresa, razon social, razao social, ragione sociale, azienda, bedrijf, bedrijfsnaam, компания, "
    "会社名, 公司",
    "date_of_birth": "date of birth, dob, birth date, birthday, born, birth dt, bdate, bday, geburtsdatum, "
    "geb datum, geb dat, geboren, d o b, fecha nac, data nasc, "
    "geburtstag, date naissance, fecha nacimiento, data nascimento, data nascita, geboortedatum, "
    "fodelsedatum, data urodzenia, дата рождения, 生年月日, 出生日期",
    "birth_year": "birth year, dob year, yob, byear, by, doby, dob y, dob yyyy, birth yr, geburtsjahr",
    "birth_month": "birth month, dob month, bmonth, bm, dobm, dob m, dob mm, geburtsmonat",
    "birth_day": "dob day, bd, dobd, dob d, dob dd",
    "gender": "gender, sex, gender code, sex code, geschlecht, sexe, sexo, genero, sesso, geslacht, пол, "
    "性別",
    "house_number": "street number, house number, street no, house no, street num, house num, "
    "building number, hausnummer, haus nr, huisnummer, numero civico",
    "street": "street name, strasse, straat, rue, calle, rua, logradouro, ulica, улица",
    "street_type": "street type, street suffix, street type cd",
    "address": "address 1, address line 1, addr 1, addr line 1, street 1, line 1, street address, address, "
    "addr, street, address street, full address, addr full, address line, adresse, anschrift, adres, "
    "direccion, domicilio, endereco, morada, indirizzo, adress, адрес, 住所, 地址",
    "address2": "address 2, address line 2, addr 2, addr line 2, street 2, line 2, unit number, unit, "
    "unit num, apartment, apt, apartment number, suite, flat, flat number, adresszusatz, complemento",
    "city": "city, town, suburb, locality, town city, city name, city desc, municipality, post town, ort, "
    "stadt, wohnort, ville, commune, ciudad, localidad, poblacion, cidade, citta, comune, plaats, "
    "woonplaats, stad, miasto, город, 城市",
    "state": "state, province, state code, state cd, province code, state region, state province, region, "
    "bundesland, provincia, estado, uf, prefecture, 都道府県",
    "postcode": "postcode, postal code, zip, zip code, zip 5, postal, pcode, zip postal code, pin code, "
    "eircode, plz, postleitzahl, code postal, codigo postal, cp, cep, cap, postnummer, kod pocztowy, "
    "индекс, 郵便番号, 邮编",
    "country": "country code, country, country iso, country name, country region, land, pays, pais, paese, "
    "страна",
    # Personal id numbers
    "number:ssn": "ssn, ssn number, social security number, social security, soc sec id, social security no",
    "number:passport": "passport, passport number, passport no, passport id",
    "number:licence": "drivers license number, drivers license, driver license, driver license number, "
    "driving licence, driving licence number, drivers licence, license number, licence number, dl number",
    "number:national_id": "national id, national id number, national insurance number, nino, ni number, "
    "nhs number, personnummer, bsn, dni, cpf, pesel, curp, aadhaar, nric, codice fiscale, medicare number",
    "number:tax_id": "tax id, tax id number, tax number, tin, itin, ein, vat, vat number, vat id, nif, "
    "cnpj, abn",
    "number:company_number": "company number, registration number, lei, lei number, duns, duns number, "
    "siret, siren",
    # The event
    "updated": "updated at, updated, last updated, updated on, update date, update time, updated date, "
    "modified at, modified, last modified, last modified date, modified date, modified on, last changed, "
    "last update, changed at, unsub time, geandert am, aktualisiert",
    "time": "timestamp, event time, event timestamp, occurred at, ts, datetime, event date, order date, "
    "ordered at, placed at, purchase date, purchased at, transaction date, transaction time, invoice date, "
    "sold at, start time, started at, called at, date, time, received at, sent at, zeitstempel, "
    "bestelldatum, datum, fecha, data",
    "created": "created at, created, create date, created date, created on, creation date, created time, "
    "signup date, signed up at, signed up, registered at, registration date, "
    "registered, joined, joined at, join date, joined on, date added, customer since, member since, "
    "first seen, optin time, erstellt am, angelegt",
    "event": "event, event name, event type, action, activity, activity type",
    "amount": "total, order total, grand total, total price, total amount, amount, order value, "
    "order amount, revenue, amount paid, sales, value, price, betrag, summe, montant, importe, valor, "
    "totale, bedrag",
    "refund": "refunded amount, refund, refund amount, total refunded, refunded, refunds",
    "currency": "currency, currency code, wahrung, devise, moneda, valuta",
    "ip": "ip, ip address, ip addr, remote addr",
    "user_agent": "user agent, ua",
}


def _to_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that qualify a column name without changing its role.
QUALIFIERS = _to_word_set(
    "primary main default current preferred secondary alternate alternative alt other additional native "
    "home work office personal private business day evening daytime mobile cell billing bill mailing "
    "residential res physical customer cust client contact user person member buyer guest patient donor "
    "voter subscriber lead applicant your legal address addr traits context properties attributes profile "
    "data fields raw clean normalized normalised std utc gmt txt text str hashed hash sha 256 "
    "1 2 3 4 5 c metadata"
)
FILLERS = _to_word_set("of the de di do da del du s")
CURRENCIES = _to_word_set("usd eur gbp cad aud chf jpy inr brl mxn nzd sek nok dkk pln")
# Words that indicate a third party, or a location other than the person's own.
OTHER_PARTIES = _to_word_set(
    "owner manager director agent rep representative salesperson staff cashier assistant admin support "
    "spouse partner parent mother father guardian child emergency kin friend referrer referral referred "
    "inviter invitee invited recipient gift to from sender cc bcc reply store shop branch warehouse vendor "
    "supplier merchant seller employer company tracking fax doctor physician by assigned assignee product "
    "item lineitem sku campaign page plan program list file host geo birth passport license licence"
)
# Words that turn a name or a part of an address into an earlier one.
PREVIOUS = _to_word_set(
    "previous prev prior former old past maiden alias aka ancien ancienne precedent precedente anterior "
    "fruherer fruhere vorherige vorheriger alte vorige"
)
SHIPPING = _to_word_set("shipping ship delivery deliver shipto")
# Words that indicate metadata about a value.
DESCRIPTIONS = _to_word_set(
    "type status verified valid validated confirmed bounced count domain format source provider carrier ext "
    "extension prefix flag is has reason score opens clicks sent cents last previous old former maiden id "
    "code date at time md"
)
SECRETS = _to_word_set("password passwd pwd secret token salt hash cvv cvc iban pan card otp pin api")
FREE_TEXT = _to_word_set("note notes comment comments remarks description message body")
EVENT_SOURCES = _to_word_set(
    "event events order orders transaction transactions purchase purchases sales payments invoices receipts "
    "logins pageviews pages clicks clickstream visits sessions calls tracks activity tickets bookings pos"
)
ORGANISATION_COLUMNS = _to_word_set(
    "cuisine website url industry sector category sic naics employees stars ticker"
)
ORGANISATION_WORDS = _to_word_set(
    "inc llc ltd limited corp corporation co company plc llp gmbh ag sa sas sarl srl bv pty group holdings "
    "partners associates services systems solutions technologies industries international bank the and of "
    "school academy college university center centre church hospital clinic institute foundation club "
    "restaurant cafe grill bar bistro kitchen pizza deli diner house hotel inn market store shop"
)
ROLE_MAILBOXES = _to_word_set(
    "info contact office sales hello admin support mail enquiries accounts billing service"
)
